package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"

	"github.com/goccy/go-yaml"
	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher"
	"github.com/berth-dispatch/berth/lib/storage"
)

func configCommand() *cobra.Command {
	return group("config", "Check or show settings",
		settingsCommand("check", "Say what is wrong with a settings file, if anything is", func(out *output, _ config.Config) error {
			return show(out, map[string]bool{"valid": true}, func() { out.printf("The settings are valid.\n") })
		}),
		settingsCommand("show", "Print the settings in force, with the defaults filled in", showSettings),
	)
}

func settingsCommand(name, short string, act func(*output, config.Config) error) *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:     name + " [FILE]",
		Short:   short,
		Example: "  berth config " + name + " --config berth.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: does(func(ctx context.Context, out *output, args []string) error {
			settings, err := readNamedSettings(file, args)
			if err == nil {
				settings, err = dispatcher.Resolve(ctx, settings)
			}
			if err != nil {
				return err
			}
			return act(out, settings)
		}),
	}
	command.Flags().StringVarP(&file, "config", "c", "", "the settings `FILE`")
	return command
}

// readNamedSettings is for a command that takes the file by --config or as its argument.
func readNamedSettings(flag string, args []string) (config.Config, error) {
	switch {
	case len(args) == 0:
		return readSettings(flag)
	case flag != "" && flag != args[0]:
		return config.Config{}, usageErrorf("both %s and %s are named as the settings file; name one", flag, args[0])
	}
	return readSettings(args[0])
}

// readSettings returns the defaults if no file is named.
func readSettings(file string) (config.Config, error) {
	if file == "" {
		return config.Default(), nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return config.Config{}, err
	}
	settings, err := config.Parse(text)
	if err != nil {
		return settings, fmt.Errorf("%s: %w", file, err)
	}
	return settings, nil
}

// withoutSecrets hides passwords, and the parts of URLs that may serve as one.
func withoutSecrets(settings config.Config) config.Config {
	const hidden = "xxxxx"
	if database, err := url.Parse(settings.Database); err == nil {
		query := database.Query()
		for _, name := range []string{"password", "sslpassword"} {
			if query.Has(name) {
				query.Set(name, hidden)
				database.RawQuery = query.Encode()
			}
		}
		settings.Database = database.Redacted()
	}
	if hook, err := url.Parse(settings.StallWebhook); err == nil && hook.Host != "" {
		settings.StallWebhook = hook.Scheme + "://" + hook.Host + "/" + hidden
	}
	for host, registry := range settings.Registries {
		if registry.Password != "" {
			registry.Password = hidden
			settings.Registries[host] = registry
		}
	}
	for arch, agent := range settings.Cloud.EC2.Agents {
		agent.URL = storage.Redacted(agent.URL)
		settings.Cloud.EC2.Agents[arch] = agent
	}
	return settings
}

func showSettings(out *output, settings config.Config) error {
	settings = withoutSecrets(settings)
	text, err := json.Marshal(settings)
	if err == nil {
		text, err = yaml.JSONToYAML(text)
	}
	if err != nil {
		return err
	}
	return show(out, settings, func() { out.printf("%s", text) })
}
