defaults:
  image: postgres:18
  timeout: 10m
tasks:
  test:
    matrix: {postgres: [17, 18]}
    paths: ["**/*.sql"]
    services:
      db:
        image: postgres:<(matrix.postgres)
        environment: {POSTGRES_PASSWORD: test}
        ready: pg_isready --host 127.0.0.1
    environment: {PGHOST: db, PGUSER: postgres, PGPASSWORD: test}
    caches: [{name: fixtures, path: .cache, key: [fixtures.sql]}]
    script: |
      if ! test -s .cache/accounts.tsv; then
        echo "making the fixtures"
        psql -v ON_ERROR_STOP=1 -f fixtures.sql >.cache/accounts.tsv
      fi
      psql -f test.sql
  release:
    dependencies: [test]
    script: |
      mkdir dist
      tar -czf "dist/ledger-$SCHEDULER_TAG.tar.gz" schema.sql
    outputs: [dist]
jobs:
  test: {tasks: [test]}
  release: {tasks: [release], trigger: {tags: ["v*"]}}
