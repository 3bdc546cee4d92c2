-- This stands for test data that is slow to make, and so is worth a cache.
COPY (SELECT id, 100 FROM generate_series(1, 1000) AS id) TO STDOUT;
