"""Options and TOML become one frozen, validated object."""
