-- Every kernel of each run, over all ranks, by falling total time.
SELECT run, name,
       count(*) AS calls,
       count(duration_ns) AS timed,
       CAST(coalesce(sum(duration_ns), 0) AS BIGINT) AS total_ns,
       min(duration_ns) AS min_ns,
       max(duration_ns) AS max_ns
FROM kernels
GROUP BY run, name
ORDER BY run, total_ns DESC, name;
