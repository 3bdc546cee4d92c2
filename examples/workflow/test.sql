\set ON_ERROR_STOP on
\include schema.sql
\copy accounts FROM '.cache/accounts.tsv'
CALL transfer(1, 2, 30);
DO $$ BEGIN
  ASSERT (SELECT sum(balance) FROM accounts) = 100000, 'a transfer has changed the total';
END $$;
