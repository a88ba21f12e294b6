# The workload of `make bench BENCH=windows`. The other queries of that benchmark take the place of this one.
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: bench}
spec:
  sources:
    - name: readings
      format: csv
      key: id
      time: {field: time}
  stages:
    - name: answer
      query: {sql: "SELECT id, count(*) AS n, avg(value) AS mean, min(value) AS low, max(value) AS high FROM readings GROUP BY id", window: {size: 30s, slide: 1s}}
