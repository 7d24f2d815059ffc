AWSTemplateFormatVersion: "2010-09-09"
Description: The roles and security groups of one berth cluster. It launches nothing.

Parameters:
  Cluster:
    Type: String
    Default: berth
    AllowedPattern: "[A-Za-z0-9_-]+"
    Description: The cluster setting. The dispatcher can launch and terminate only instances with this tag.
  Vpc:
    Type: AWS::EC2::VPC::Id
  Subnets:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Where nodes run. They need a way out to package mirrors and image registries.
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
    Description: The SSM parameter that names the nodes' image.

Resources:
  NodeGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: berth nodes, which accept no connection
      VpcId: !Ref Vpc

  DispatcherGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: The berth dispatcher, which its nodes dial
      VpcId: !Ref Vpc
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 9280, ToPort: 9280, SourceSecurityGroupId: !Ref NodeGroup}

  NodeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}
      Policies:
        - PolicyName: pull-images
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["ecr:GetAuthorizationToken", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]
                Resource: "*"

  NodeProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref NodeRole]

  DispatcherRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}
      Policies:
        - PolicyName: dispatch
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: LookUp
                Effect: Allow
                Action:
                  - ec2:DescribeImages
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeInstances
                  - ec2:DescribeSpotPriceHistory
                  - ec2:DescribeSubnets
                  - pricing:GetProducts
                Resource: "*"
              - Sid: LaunchWith
                Effect: Allow
                Action: ec2:RunInstances
                Resource:
                  - arn:aws:ec2:*::image/*
                  - arn:aws:ec2:*::snapshot/*
                  - arn:aws:ec2:*:*:network-interface/*
                  - arn:aws:ec2:*:*:security-group/*
                  - arn:aws:ec2:*:*:spot-instances-request/*
                  - arn:aws:ec2:*:*:subnet/*
              - Sid: LaunchOnlyTagged
                Effect: Allow
                Action: ec2:RunInstances
                Resource: ["arn:aws:ec2:*:*:instance/*", "arn:aws:ec2:*:*:volume/*"]
                Condition: {StringEquals: {"aws:RequestTag/berth:cluster": !Ref Cluster}}
              - Sid: TagOnlyAtLaunch
                Effect: Allow
                Action: ec2:CreateTags
                Resource: ["arn:aws:ec2:*:*:instance/*", "arn:aws:ec2:*:*:volume/*"]
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Sid: TerminateOnlyTagged
                Effect: Allow
                Action: ec2:TerminateInstances
                Resource: arn:aws:ec2:*:*:instance/*
                Condition: {StringEquals: {"aws:ResourceTag/berth:cluster": !Ref Cluster}}
              - Sid: GiveNodesTheirRole
                Effect: Allow
                Action: iam:PassRole
                Resource: !GetAtt NodeRole.Arn
                Condition: {StringEquals: {"iam:PassedToService": ec2.amazonaws.com}}
              - Sid: FirstUseOfSpot
                Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: arn:aws:iam::*:role/aws-service-role/spot.amazonaws.com/*
                Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}

  DispatcherProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref DispatcherRole]

Outputs:
  DispatcherProfile:
    Description: The instance profile for the machine that runs berth serve
    Value: !Ref DispatcherProfile
  DispatcherGroup:
    Description: A security group for that machine
    Value: !Ref DispatcherGroup
  Settings:
    Description: A whole settings file
    Value: !Sub
      - >-
        {cluster: ${Cluster}, listen: "0.0.0.0:9280", pool: {max_nodes: 10},
        instance_types: [{name: m6i.large}, {name: m6i.2xlarge}],
        cloud: {driver: ec2, ec2: {region: ${AWS::Region}, image_id: ${Image}, subnets: [${SubnetList}],
        security_groups: [${NodeGroup}], instance_profile: ${NodeProfile}}}}
      - SubnetList: !Join [", ", !Ref Subnets]
