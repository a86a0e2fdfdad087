#!/bin/sh
# PostgreSQL, which holds the runs and MLflow's users. Every connection needs the password.
set -eu

if [ ! -f "$PGDATA/PG_VERSION" ]; then
    initdb --username="$PGUSER" --encoding=UTF8 --locale=C --auth=reject --no-instructions
    echo "ALTER ROLE $PGUSER PASSWORD '$PGPASSWORD'" | postgres --single -c exit_on_error=on "$PGDATABASE" >/dev/null
    echo "host all all all scram-sha-256" >"$PGDATA/pg_hba.conf"
fi
exec postgres -c listen_addresses="$LISTEN" -c unix_socket_directories=
