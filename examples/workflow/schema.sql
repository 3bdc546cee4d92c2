CREATE TABLE accounts (
  id integer PRIMARY KEY,
  balance integer NOT NULL CHECK (balance >= 0)
);

CREATE PROCEDURE transfer(source integer, target integer, amount integer) LANGUAGE sql AS $$
  UPDATE accounts SET balance = balance - amount WHERE id = source;
  UPDATE accounts SET balance = balance + amount WHERE id = target;
$$;
