#!/bin/bash
# Makes this instance a berth node. If that fails or hangs, the instance powers
# off, which terminates it. What this prints is in the console output.
set -euo pipefail

# SETTINGS

metadata=http://169.254.169.254
environment=/etc/berth/environment
program=/usr/local/bin/berth

give_up() {
	echo "berth: start-up failed while $doing; powering off" >&2
	systemctl poweroff
}

has() { command -v "$1" >/dev/null; }

retry() {
	local pause
	for pause in 1 2 4 8 15 30 30 30; do
		"$@" && return
		sleep "$pause"
	done
	"$@"
}

# put MODE PATH writes its input to a file.
put() {
	cat >"$work/file"
	install -D -m "$1" "$work/file" "$2"
}

set_up() {
	install -d -m 700 /etc/berth
	setup_script >"$work/setup"
	bash -e "$work/setup"
	set -a
	# shellcheck source=/dev/null
	if [[ -s $environment ]]; then source "$environment"; fi
	set +a
}

install_docker() {
	if has dnf; then
		dnf install -y docker
	elif has apt-get; then
		apt-get update && DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=120 install -y docker.io
	else
		yum install -y docker
	fi
}

# AWS's images with Docker start the ECS agent once this script ends. It would run
# its own container and remove images. Stopping it cancels that start. Most other
# images have no such service, so a failure here is no error.
stop_ecs() {
	systemctl --no-block stop ecs.service 2>/dev/null || true
	systemctl mask ecs.service 2>/dev/null || true
}

start_engine() {
	stop_ecs
	if has podman && ! has dockerd; then
		engine=podman.socket socket=/run/podman/podman.sock
	elif ! has dockerd; then
		retry install_docker
	fi
	systemctl enable --now "$engine"
}

# download URL PIN HOST:PORT gets the agent. The last two may be empty.
download() {
	local options=(--connect-timeout "$timeout" --speed-limit 1024 --speed-time 30)
	# A pin is checked even though no authority is.
	if [[ -n $2 ]]; then options+=(--insecure --pinnedpubkey "sha256//$2"); fi
	if [[ -n $3 ]]; then options+=(--connect-to "::$3"); fi
	curl --fail --silent --show-error --location "${options[@]}" --output "$work/berth" --url "$1" &&
		sha256sum --check <<<"$agent_sha256  $work/berth"
}

download_from_any() {
	local url pin host
	download "$agent_url" "$agent_pin" '' && return
	while read -r url pin host; do
		[[ -n $url ]] && download "$url/api/v1/agent/program/$agent_sha256" "$pin" "$host" && return
	done <<<"$other_sources"
	# Every source has failed, so later rounds wait longer. The variable belongs to fetch_agent.
	timeout=10
	return 1
}

fetch_agent() {
	# The first round is quick, so that a dead dispatcher does not delay a live one for long.
	local timeout=3
	retry download_from_any
	install -D -m 755 "$work/berth" "$program"
}

ask_metadata() { retry curl --fail --silent --show-error --max-time 5 --noproxy '*' "$@"; }

start_agent() {
	local token instance
	token=$(ask_metadata --request PUT --header 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$metadata/latest/api/token")
	instance=$(ask_metadata --header "X-aws-ec2-metadata-token: $token" "$metadata/latest/meta-data/instance-id")
	printf '%s=%s\n' BERTH_JOIN "$BERTH_JOIN" | put 600 /etc/berth/join
	# Status 3 says that no dispatcher wants this node any more.
	# TimeoutStopSec is long because the agent itself kills its containers after containers.stop_grace.
	put 644 /etc/systemd/system/berth-agent.service <<UNIT
[Unit]
Description=berth agent
Wants=network-online.target
After=network-online.target $engine
StartLimitIntervalSec=10min
StartLimitBurst=10
StartLimitAction=poweroff

[Service]
Environment=DOCKER_HOST=unix://$socket
EnvironmentFile=/etc/berth/join
EnvironmentFile=-$environment
ExecStart=$program agent --instance-id $instance --state-dir /var/lib/berth --metadata-url $metadata --prune-images
ExecStopPost=/bin/sh -c 'if [ "\$\$EXIT_STATUS" = 3 ]; then systemctl --no-block poweroff; fi'
Restart=always
RestartSec=2
RestartPreventExitStatus=3
KillMode=mixed
TimeoutStopSec=1h
OOMScoreAdjust=-500
LimitNOFILE=65536
StandardOutput=journal+console
StandardError=journal+console

[Install]
WantedBy=multi-user.target
UNIT
	systemctl daemon-reload
	systemctl enable --now berth-agent.service
}

doing='setting its deadline'
trap give_up EXIT
shutdown --poweroff "+$deadline_minutes"
work=$(mktemp -d)
engine=docker.service socket=/run/docker.sock

doing='running cloud.ec2.setup_script'
set_up
if [[ $runtime != process ]]; then
	doing='installing a container engine'
	start_engine
fi
if [[ -n $agent_url ]]; then
	doing='fetching the agent'
	fetch_agent
else
	doing='looking for berth in the image, since cloud.ec2.agents has none for this architecture'
	program=$(command -v berth)
fi
doing='starting the agent'
start_agent

shutdown -c
trap - EXIT
rm -rf "$work"
