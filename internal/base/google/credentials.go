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

// Scope is what a token is good for.
type Scope string

// Swarming wants to know only who calls. Google Cloud's services want the other scope.
const (
	EmailScope Scope = "https://www.googleapis.com/auth/userinfo.email"
	CloudScope Scope = "https://www.googleapis.com/auth/cloud-platform"
)

// tokenTimeout bounds the fetch of a token, which no call's own deadline reaches.
const tokenTimeout = 30 * time.Second

// Credentials reads a service account's key file or, without one, finds the application default credentials.
func Credentials(ctx context.Context, keyFile string, scope Scope) (*google.Credentials, error) {
	// The credentials keep the context, for every later token.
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

// ClientOptions sets up a client of Google Cloud's. An empty endpoint is Google's
// own. The client's emulator variable, if it is set, overrides all.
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
		if options = append(options, option.WithEndpoint(e.Address())); e.Plain {
			return append(options, option.WithoutAuthentication(), option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials()))), nil
		}
	}
	found, err := Credentials(ctx, keyFile, CloudScope)
	if err != nil {
		return nil, err
	}
	return append(options, option.WithCredentials(found), option.WithGRPCDialOption(KeepAlive())), nil
}
