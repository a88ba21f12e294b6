package dev.ebbway.peer;

import java.time.Instant;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.types.Row;

/** The sliding window in Flink SQL, as a HOP, which Flink aggregates in slices. */
public final class WindowJob {
  private static final String TABLE =
      """
      CREATE TABLE readings (
        id STRING, `time` BIGINT, kind STRING, `value` DOUBLE,
        taken AS TO_TIMESTAMP_LTZ(COALESCE(`time`, 0), 3),
        WATERMARK FOR taken AS taken - INTERVAL '5' SECOND
      ) WITH (%s)
      """;
  private static final String QUERY =
      """
      SELECT window_time, id, COUNT(*), AVG(`value`), MIN(`value`), MAX(`value`)
      FROM HOP(TABLE readings, DESCRIPTOR(taken), INTERVAL '1' SECOND, INTERVAL '30' SECOND)
      WHERE `time` IS NOT NULL
      GROUP BY window_start, window_end, window_time, id
      """;
  // The header is the one row whose time cannot be parsed.
  private static final String FILE =
      "'connector' = 'filesystem', 'path' = '%s', 'format' = 'csv',"
          + " 'csv.ignore-parse-errors' = 'true'";
  private static final String TOPIC =
      "'connector' = 'kafka', 'format' = 'json', 'scan.startup.mode' = 'earliest-offset',"
          + " 'properties.max.poll.records' = '4096', 'properties.check.crcs' = 'false',"
          + " 'properties.bootstrap.servers' = '%s', 'properties.group.id' = '%s', 'topic' = '%s'";

  private WindowJob() {}

  /** Takes a CSV file; or the broker, the group, and the topics of readings and of results. */
  public static void main(String[] arguments) throws Exception {
    boolean isFile = arguments.length == 1;
    StreamExecutionEnvironment flink =
        FenceJob.environment(isFile ? new Configuration() : KafkaFenceJob.checkpoints());
    StreamTableEnvironment sql = StreamTableEnvironment.create(flink);
    sql.getConfig().set("table.local-time-zone", "UTC");
    sql.executeSql(TABLE.formatted((isFile ? FILE : TOPIC).formatted((Object[]) arguments)));
    DataStream<String> results = sql.toDataStream(sql.sqlQuery(QUERY)).map(WindowJob::json);
    if (isFile) {
      results.print();
    } else {
      results.sinkTo(KafkaFenceJob.sink(arguments[0], arguments[3]));
    }
    flink.execute("windows");
  }

  private static String json(Row row) {
    Instant end = row.<Instant>getFieldAs(0).plusMillis(1);
    return ("{\"time\":\"" + end + "\",\"row\":{\"id\":\"" + row.getField(1))
        + ("\",\"n\":" + row.getField(2) + ",\"mean\":" + row.getField(3))
        + (",\"low\":" + row.getField(4) + ",\"high\":" + row.getField(5) + "}}");
  }
}
