-- Every kernel of each run, over all ranks, by falling total time.
-- Kernels of one name from different modules differ in `code`.
SELECT run, name,
       count(*) AS calls,
       count(duration_ns) AS timed,
       CAST(coalesce(sum(duration_ns), 0) AS BIGINT) AS total_ns,
       min(duration_ns) AS min_ns,
       max(duration_ns) AS max_ns,
       max(short_name) AS short_name
FROM kernels
GROUP BY run, name, code
ORDER BY run, total_ns DESC, name, short_name;
