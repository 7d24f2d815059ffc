package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

const secretSetHelp = `Create a secret, or replace its value. berth stores it encrypted, and gives it
only to your containers that name it, as in berth run --secret DB_PASSWORD=db.

The value is read from standard input, as in berth secret set key < key.pem. One
final newline is dropped, unless you give --keep-newline. On a terminal, berth
asks for one line and does not show it.

The value must be UTF-8 text of up to 64KiB, so encode other data with base64.`

const secretDeleteHelp = `Delete a secret. Running containers keep its value. A waiting container that
names it fails when it is about to start, unless it has been set again by then.

If the key that encrypts the secrets is lost, an admin can give --unreadable in
place of a name. That deletes every owner's secrets and lists them, so that they
can be set again. It is refused if the leading dispatcher has the right key.`

type secretOptions struct {
	owner       string
	keepNewline bool
	unreadable  bool
}

func newSecretCommand() *cobra.Command {
	var options secretOptions
	set := &cobra.Command{
		Use:     "set NAME",
		Short:   "Create a secret, or replace its value",
		Long:    secretSetHelp,
		Example: examples("berth secret set db", "berth secret set db --owner genomics"),
		Args:    expectArgs(cobra.ExactArgs(1), "only the secret's name, with its value on standard input"),
		RunE:    withClient(options.set),
	}
	set.Flags().StringVar(&options.owner, "owner", "", "set a secret of this `OWNER` (admins only)")
	set.Flags().BoolVar(&options.keepNewline, "keep-newline", false, "keep the newline at the end of standard input")

	list := &cobra.Command{
		Use:     "list",
		Short:   "List secrets, without their values",
		Long:    "List your secrets, without their values. An admin sees those of every owner.",
		Example: examples("berth secret list"),
		Args:    cobra.NoArgs,
		RunE:    withClient(options.list),
	}
	list.Flags().StringVar(&options.owner, "owner", "", "list only the secrets of this `OWNER`")

	remove := &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete a secret",
		Long:    secretDeleteHelp,
		Example: examples("berth secret delete db", "berth secret delete --unreadable"),
		Args:    options.checkDeleteArgs,
		RunE:    withClient(options.delete),
	}
	remove.Flags().StringVar(&options.owner, "owner", "", "delete a secret of this `OWNER` (admins only)")
	remove.Flags().BoolVar(&options.unreadable, "unreadable", false, "delete all secrets, if their key is lost (admins only)")
	remove.MarkFlagsMutuallyExclusive("owner", "unreadable")

	return newParentCommand("secret", "Set, list and delete secrets", set, list, remove)
}

func (o *secretOptions) set(ctx context.Context, berth *client.Client, out *output, args []string) error {
	name := args[0]
	// Nobody should type a value only to hear that the name is wrong.
	if problem := container.CheckSecretName("name", name); problem != nil {
		return problem
	}
	value, err := readSecretValue(ctx, out, name, o.keepNewline)
	if err != nil {
		return err
	}

	secret, err := berth.SetSecret(ctx, o.owner, name, value)
	if err != nil {
		return err
	}
	return printResult(out, secret, func() { out.printf("Set the secret %s for %s.\n", secret.Name, printable(secret.Owner)) })
}

func (o *secretOptions) list(ctx context.Context, berth *client.Client, out *output, _ []string) error {
	list, err := berth.Secrets(ctx, o.owner)
	if err != nil {
		return err
	}
	return printSecrets(out, list)
}

func printSecrets(out *output, list api.Secrets) error {
	return printResult(out, list, func() {
		printTable(out, "NAME OWNER CREATED UPDATED", list.Secrets, func(secret api.Secret) []string {
			return []string{secret.Name, secret.Owner, formatTime(secret.CreatedAt), formatTime(secret.UpdatedAt)}
		})
	})
}

func (o *secretOptions) checkDeleteArgs(command *cobra.Command, args []string) error {
	if o.unreadable {
		return expectArgs(cobra.NoArgs, "no name with --unreadable")(command, args)
	}
	return expectArgs(cobra.ExactArgs(1), "the name of one secret")(command, args)
}

func (o *secretOptions) delete(ctx context.Context, berth *client.Client, out *output, args []string) error {
	if o.unreadable {
		deleted, err := berth.DeleteUnreadableSecrets(ctx)
		if err != nil {
			return err
		}
		out.notef("deleted %s; each owner must now set theirs again", plural(len(deleted.Secrets), "secret"))
		return printSecrets(out, deleted)
	}

	if err := berth.DeleteSecret(ctx, o.owner, args[0]); err != nil {
		return err
	}
	return printResult(out, api.Changed{Count: 1}, func() { out.printf("1 secret deleted\n") })
}

// secretFlag parses VAR=NAME, or a NAME alone, which is then also the variable's name.
func secretFlag(secrets *map[string]string) pflag.Value {
	pairs := keyValueFlag(secrets)
	set := func(text string) error {
		if text == "" {
			return errors.New("write VAR=NAME, or NAME if the variable and the secret have the same name")
		}
		if !strings.Contains(text, "=") {
			text += "=" + text
		}
		return pairs.Set(text)
	}
	return funcFlag{placeholder: "[VAR=]NAME", set: set}
}

// secretChoices completes the names of secrets.
func secretChoices(ctx context.Context, berth *client.Client) []string {
	list, _ := berth.Secrets(ctx, "")

	var choices []string
	for _, secret := range list.Secrets {
		choices = append(choices, cobra.CompletionWithDesc(secret.Name, printable(secret.Owner)))
	}
	return choices
}
