package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-dispatch/berth/lib/host"
)

const (
	// keyBytes selects AES-256.
	keyBytes = 32

	// maxKeyFileBytes bounds what is read if the setting names the wrong file.
	maxKeyFileBytes = 1024
)

var errMalformedKey = errors.New("it does not hold 32 bytes in base64")

// A key encrypts and decrypts secrets.
type key struct {
	gcm cipher.AEAD

	// fingerprint identifies the key, and reveals nothing about it.
	fingerprint string
}

// readKey reads a file that has a key in base64.
func readKey(path string) (key, error) {
	file, err := os.Open(path)
	if err != nil {
		return key{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxKeyFileBytes))
	if err != nil {
		return key{}, err
	}

	raw, err := base64.StdEncoding.DecodeString(strings.TrimSpace(string(text)))
	if err != nil || len(raw) != keyBytes {
		return key{}, errMalformedKey
	}
	block, err := aes.NewCipher(raw)
	if err != nil {
		return key{}, err
	}
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	hash := sha256.Sum256(append([]byte("berth secrets key\n"), raw...))
	return key{gcm: gcm, fingerprint: hex.EncodeToString(hash[:8])}, err
}

// createKeyFile writes a new key, which only this user can read. It never replaces a
// file, and a crash leaves either the whole key or none. It reports whether it made the file.
func createKeyFile(path string) (created bool, err error) {
	raw := make([]byte, keyBytes)
	_, _ = rand.Read(raw) // it never fails

	temp := filepath.Join(filepath.Dir(path), ".new-key-"+rand.Text())
	if err := host.WriteFile(temp, []byte(base64.StdEncoding.EncodeToString(raw)+"\n")); err != nil {
		return false, err
	}

	// Unlike a rename, a link fails if someone else has made the file in the meantime.
	linkErr := os.Link(temp, path)
	removeErr := os.Remove(temp)
	if errors.Is(linkErr, fs.ErrExist) {
		return false, removeErr
	}
	return linkErr == nil, errors.Join(linkErr, removeErr, host.SyncDir(filepath.Dir(path)))
}

func (k key) encrypt(owner, name, value string) []byte {
	return k.gcm.Seal(nil, nil, []byte(value), associatedData(owner, name))
}

func (k key) decrypt(owner, name string, ciphertext []byte) (string, error) {
	value, err := k.gcm.Open(nil, nil, ciphertext, associatedData(owner, name))
	return string(value), err
}

// associatedData ties a ciphertext to its row, so that it cannot be decrypted as
// another owner's secret or under another name. Neither can contain a NUL.
func associatedData(owner, name string) []byte {
	return []byte(owner + "\x00" + name)
}
