package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
)

func tokenCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Short: "List the tokens that are in force", Example: "  berth token list",
		Args: cobra.NoArgs, RunE: asks(listTokens)}
	revoke := &cobra.Command{Use: "revoke ID", Short: "End a token at once", Example: "  berth token revoke TOKEN_ID",
		Args: cobra.ExactArgs(1), RunE: asks(revokeToken)}
	return group("token", "Create, list and revoke tokens", createTokenCommand(), list, revoke)
}

func createTokenCommand() *cobra.Command {
	var grant api.Grant
	command := &cobra.Command{
		Use:     "create --owner NAME",
		Short:   "Make a token, and print it this once",
		Example: "  berth token create --owner genomics\n  berth token create --owner on-call --role operator",
		Args:    cobra.NoArgs,
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, _ []string) error {
			token, err := berth.CreateToken(ctx, grant)
			if err != nil {
				return err
			}
			return show(out, token, func() { out.printf("%s\n", token.Token) })
		}),
	}
	command.Flags().StringVar(&grant.Owner, "owner", "", "the `NAME` that owns what is submitted with it")
	command.Flags().StringVar((*string)(&grant.Role), "role", string(api.User), "its `ROLE`: admin, user, viewer or operator")
	_ = command.MarkFlagRequired("owner") // the flag exists
	return command
}

func listTokens(ctx context.Context, berth *client.Client, out *output, _ []string) error {
	tokens, err := berth.Tokens(ctx)
	if err != nil {
		return err
	}
	return show(out, tokens, func() {
		table(out, "ID OWNER ROLE CREATED", tokens.Tokens, func(t api.Token) []string {
			return []string{t.ID, t.Owner, string(t.Role), clock(t.CreatedAt)}
		})
	})
}

func revokeToken(ctx context.Context, berth *client.Client, out *output, args []string) error {
	if err := berth.RevokeToken(ctx, args[0]); err != nil {
		return err
	}
	return show(out, api.Changed{Count: 1}, func() { out.printf("1 token revoked\n") })
}
