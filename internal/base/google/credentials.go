package google

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// Scope is an OAuth scope, which says what a token may be used for.
type Scope string

// Swarming wants to know only who calls. Google Cloud's services want the other scope.
const (
	// EmailScope only identifies the caller, which is enough for Swarming.
	EmailScope Scope = "https://www.googleapis.com/auth/userinfo.email"
	// CloudScope gives access to Google Cloud's services.
	CloudScope Scope = "https://www.googleapis.com/auth/cloud-platform"
)

// tokenTimeout bounds the fetch of a token. The deadline of the call that needs the token does not apply to the
// fetch.
const tokenTimeout = 30 * time.Second

// Credentials reads a service account's key file or, without one, finds the application default credentials.
func Credentials(ctx context.Context, keyFile string, scope Scope) (*google.Credentials, error) {
	// The credentials keep this context and use it to fetch every later token, so it must never be canceled.
	ctx = context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, &http.Client{Timeout: tokenTimeout})
	if keyFile == "" {
		found, err := google.FindDefaultCredentials(ctx, string(scope))
		if err != nil {
			return nil, fmt.Errorf("find credentials: set key_file, or GOOGLE_APPLICATION_CREDENTIALS: %w", err)
		}
		return found, nil
	}
	key, err := os.ReadFile(keyFile)
	if err != nil {
		return nil, fmt.Errorf("read the key file: %w", err)
	}
	found, err := google.CredentialsFromJSONWithType(ctx, bytes.TrimPrefix(key, []byte("\uFEFF")), google.ServiceAccount, string(scope))
	if err != nil {
		return nil, fmt.Errorf("%s is not a service account's JSON key: %w", keyFile, err)
	}
	return found, nil
}

// ClientOptions returns the options for a Google Cloud client. An empty endpoint means Google's own. If the
// environment variable that names the client's emulator is set, there are no options, because the client then sets
// itself up.
func ClientOptions(ctx context.Context, endpoint, keyFile, emulatorVariable string) ([]option.ClientOption, error) {
	if os.Getenv(emulatorVariable) != "" {
		return nil, nil
	}
	options := []option.ClientOption{option.WithGRPCDialOption(reconnectSoon())}
	if endpoint != "" {
		e, err := ParseEndpoint(endpoint)
		if err != nil {
			return nil, fmt.Errorf("the endpoint %q: %w", endpoint, err)
		}
		options = append(options, option.WithEndpoint(e.Address()))
		if e.Plain {
			return append(options, option.WithoutAuthentication(), option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials()))), nil
		}
	}
	found, err := Credentials(ctx, keyFile, CloudScope)
	if err != nil {
		return nil, err
	}
	return append(options, option.WithCredentials(found), option.WithGRPCDialOption(KeepAlive())), nil
}
