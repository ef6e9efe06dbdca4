# Starts a Redis that loses nothing it has acknowledged. Arguments are more of its options.
# The password is in REDISCLI_AUTH, where the probe's redis-cli finds it too.
case "$REDISCLI_AUTH" in
"" | *[!A-Za-z0-9._~-]*)
    echo "The Redis password goes into a URL, so it may hold only letters, digits and ._~-" >&2
    echo "Make one with: openssl rand -hex 32" >&2
    exit 1
    ;;
esac

# On standard input, since a command line is public.
exec redis-server - "$@" <<EOF
requirepass $REDISCLI_AUTH
appendonly yes
appendfsync always
maxmemory-policy noeviction
save ""
EOF
