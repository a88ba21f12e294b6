# What the samples of `run` and `workers` were stored under. Add to it only what earlier samples can do without.
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: stored}
spec:
  partitions: 2
  api: {}
  sources:
    - {name: cars, format: jt808, terminals: {}}
  stages:
    - {name: zones, input: cars, geofence: {dwell: 30s}}
    - {name: speeding, input: cars, overspeed: {limit: 50}}
    - {name: trips, input: cars, trips: {slow: {below: 40}}}
    - {name: tired, input: cars, fatigue: {driving: 50m, warning: 20m}}
    - {name: driving, input: cars, harsh: {braking: 1}}
    - {name: detours, input: cars, route: {}}
    - {name: raised, input: cars, alarms: {}}
    - {name: bands, input: cars, threshold: {bands: [{field: lon, max: 121.5}], silence: 30m}}
    - name: long
      query:
        sql: SELECT id, sum(speed) AS total, count(DISTINCT speed) AS kinds, first(lon) AS lon FROM cars GROUP BY id
        window: {size: 1h, slide: 20s, wait: 4m}
    - name: whole
      query:
        sql: SELECT count(*) AS fixes, max(speed) AS peak FROM cars
        window: {size: 1h, slide: 10m, wait: 4m}
    - name: joined
      query:
        sql: SELECT cars.id, count(*) AS pairs FROM cars JOIN raised ON cars.id = raised.key GROUP BY cars.id
        window: {size: 1h, slide: 10m, wait: 4m}
    - name: latest
      query:
        sql: SELECT id, sum(speed) AS total FROM cars GROUP BY id
        window: {rows: 200, everyRows: 50, perKey: true}
  fences:
    - name: city
      geojson: {type: Feature, properties: {radius: 25000}, geometry: {type: Point, coordinates: [121.4, 31.2]}}
    - name: road
      geojson:
        type: Feature
        properties: {width: 100, vehicles: ["000000000001"]}
        geometry: {type: LineString, coordinates: [[121.4, 31.2], [121.68, 31.2]]}
  sinks:
    - {name: raw, archive: {location: raw, every: 1s}}
