#!/bin/sh
# Prints a tar file for an image with this machine's PostgreSQL and busybox. Like the official image, it starts as root,
# makes a database whose password is $POSTGRES_PASSWORD, and runs the server as the user postgres.
set -eu
cd "$1"
programs=$(dirname "$(realpath "$(command -v postgres)")")
modules=$("$programs/pg_config" --pkglibdir)
mkdir -p bin etc tmp var/lib/postgresql
cp "$(command -v busybox)" bin/busybox
bin/busybox --install bin

set -- "$programs/postgres" "$programs/initdb" "$programs/psql" "$programs/pg_isready" "$modules/plpgsql.so" "$modules/dict_snowball.so"
ldd "$@" | grep -oE '/[^ ]+ \(' | cut -d' ' -f1 | xargs realpath -s | sort -u | xargs cp -L --parents -t .
cp -RL --parents -t . "$@" "$("$programs/pg_config" --sharedir)"
ln -s "$programs/psql" "$programs/pg_isready" bin/

printf 'root:x:0:0::/:/bin/sh\npostgres:x:999:999::/var/lib/postgresql:/bin/sh\n' >etc/passwd
printf 'root:x:0:\npostgres:x:999:\n' >etc/group
cat >bin/start-postgres <<END
#!/bin/sh -e
chown postgres /var/lib/postgresql
echo "\$POSTGRES_PASSWORD" >/tmp/password
su postgres -c '$programs/initdb -D ~/data --no-sync --no-locale --auth=md5 --pwfile=/tmp/password'
exec su postgres -c 'exec $programs/postgres -D ~/data -c fsync=off -k /tmp'
END
chmod -R a+rX .
chmod 755 bin/start-postgres
chmod 1777 tmp
tar -cf - .
