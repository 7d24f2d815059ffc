package pid1

// This file passes an AWS SDK's requests for credentials on to the agent. Package awscreds has
// the whole picture. It uses system calls, because package net is initialised too late to be used here.

import (
	"errors"
	"os"
	"strconv"
	"syscall"
	"time"
)

const (
	// AWSSocketPath is the agent's Unix socket, in a container whose owner has an aws_role.
	AWSSocketPath = Folder + "/aws"

	// AWSURLVariable names the variable that tells SDKs where to ask. The init listens
	// if its value is of the form http://127.0.0.1:PORT, followed by AWSURLPath.
	AWSURLVariable = "AWS_CONTAINER_CREDENTIALS_FULL_URI"

	// AWSURLPath tells the agent's URL from one that a request sets for an endpoint of its own.
	AWSURLPath = "/berth/credentials"

	awsURLPrefix = "http://127.0.0.1:"

	// These two bound what forwarding can take from the container's memory. Further connections wait to be accepted.
	maxAWSConnections = 16
	copyBufferBytes   = 2 << 10

	// awsBacklog is how many connections may wait. The kernel may allow fewer.
	awsBacklog = 1024

	acceptRetryDelay = 50 * time.Millisecond
)

// An awsListener is the file descriptor on which the init accepts requests for credentials.
type awsListener int

// listenForAWS returns false if the container has no role. It also does if the port is taken, which means
// that the container is on the host's network, where the agent itself answers on that port.
func listenForAWS() (awsListener, bool) {
	port, ok := awsPort(os.Getenv(AWSURLVariable))
	if !ok {
		return 0, false
	}
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return 0, false
	}
	syscall.CloseOnExec(fd)

	err = syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
	if err == nil {
		err = syscall.Listen(fd, awsBacklog)
	}
	if err != nil {
		_ = syscall.Close(fd)
		return 0, false
	}
	return awsListener(fd), true
}

// awsPort returns the port in a URL that the agent has made.
func awsPort(url string) (port int, ok bool) {
	begin := len(awsURLPrefix)
	end := len(url) - len(AWSURLPath)
	if end <= begin || url[:begin] != awsURLPrefix || url[end:] != AWSURLPath {
		return 0, false
	}
	port, err := strconv.Atoi(url[begin:end])
	return port, err == nil
}

// forwardAll passes each connection on to the agent. It never returns.
func (l awsListener) forwardAll() {
	// Waiting in Go's poller holds no thread, which would count towards the container's limit on processes.
	poller, _ := fileOfSocket(int(l)).SyscallConn() // This fails only for a nil file.
	slots := make(chan struct{}, maxAWSConnections)
	for {
		fd, err := accept(poller)
		if err != nil {
			time.Sleep(acceptRetryDelay) // The container may be out of memory or of file descriptors.
			continue
		}

		slots <- struct{}{}
		go func() {
			forward(fileOfSocket(fd))
			<-slots
		}()
	}
}

// accept waits for a connection, and returns its file descriptor.
func accept(listener syscall.RawConn) (fd int, err error) {
	var acceptErr error
	pollErr := listener.Read(func(listenerFD uintptr) (done bool) {
		fd, _, acceptErr = syscall.Accept(int(listenerFD))
		return !errors.Is(acceptErr, syscall.EAGAIN)
	})
	if pollErr != nil || acceptErr != nil {
		return 0, errors.Join(pollErr, acceptErr)
	}
	syscall.CloseOnExec(fd)
	return fd, nil
}

// forward copies both ways between a client and the agent. The agent ends the
// connection after one response, or after a while without a request.
func forward(client *os.File) {
	defer client.Close()
	agent, err := connectToAgent()
	if err != nil {
		return
	}
	defer agent.Close()

	go copyBytes(agent, client)
	copyBytes(client, agent)
}

func connectToAgent() (*os.File, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(fd)
	if err := syscall.Connect(fd, &syscall.SockaddrUnix{Name: AWSSocketPath}); err != nil {
		return nil, errors.Join(err, syscall.Close(fd))
	}
	return fileOfSocket(fd), nil
}

// fileOfSocket returns a file whose reads hold no thread, and end when it is closed.
func fileOfSocket(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true) // This cannot fail for an open socket.
	return os.NewFile(uintptr(fd), "socket")
}

// copyBytes copies until either side fails or ends.
func copyBytes(to, from *os.File) {
	// Unlike io.Copy, this keeps its buffer on the stack. Garbage would count towards the container's memory.
	var buffer [copyBufferBytes]byte
	for {
		length, err := from.Read(buffer[:])
		if err != nil {
			return
		}
		if _, err := to.Write(buffer[:length]); err != nil {
			return
		}
	}
}
