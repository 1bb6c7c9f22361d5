-- Names the tables of a data set for DuckDB. Run it in the data set's folder.
CREATE OR REPLACE MACRO data_set(name) AS TABLE
SELECT * FROM read_parquet(name || '/*/*/*/*.parquet', hive_partitioning = true, union_by_name = true,
                           hive_types = {'run': 'VARCHAR', 'host': 'VARCHAR', 'pid': 'BIGINT'});
CREATE OR REPLACE VIEW processes AS SELECT * FROM data_set('processes');
CREATE OR REPLACE VIEW kernels AS SELECT * FROM data_set('kernels');
CREATE OR REPLACE VIEW copies AS SELECT * FROM data_set('copies');
CREATE OR REPLACE VIEW ranges AS SELECT * FROM data_set('ranges');
CREATE OR REPLACE VIEW steps AS SELECT * FROM data_set('steps');
CREATE OR REPLACE VIEW host_calls AS SELECT * FROM data_set('host_calls');
CREATE OR REPLACE VIEW collectives AS SELECT * FROM data_set('collectives');
