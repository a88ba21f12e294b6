package dev.ebbway.peer;

import java.nio.file.Path;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The same chain between two topics, with a checkpoint each second into the current folder. */
public final class KafkaFenceJob {
  private KafkaFenceJob() {}

  /** Takes the broker, the group, the topics of fixes and of events, and the GeoJSON file. */
  public static void main(String[] arguments) throws Exception {
    StreamExecutionEnvironment flink = FenceJob.environment(checkpoints());
    KafkaSource<Fix> source =
        KafkaSource.<Fix>builder()
            .setBootstrapServers(arguments[0])
            .setGroupId(arguments[1])
            .setTopics(arguments[2])
            .setValueOnlyDeserializer(new JsonFixes())
            .setProperty("max.poll.records", "4096")
            .setProperty("check.crcs", "false")
            .build();
    DataStream<Fix> fixes = flink.fromSource(source, WatermarkStrategy.noWatermarks(), "fixes");
    FenceJob.visits(fixes, arguments[4]).sinkTo(sink(arguments[0], arguments[3]));
    flink.execute("fences");
  }

  static Configuration checkpoints() {
    Configuration settings = new Configuration();
    settings.setString("execution.checkpointing.interval", "1s");
    settings.setString("execution.checkpointing.dir", Path.of("checkpoints").toUri().toString());
    return settings;
  }

  static KafkaSink<String> sink(String broker, String topic) {
    return KafkaSink.<String>builder()
        .setBootstrapServers(broker)
        .setDeliveryGuarantee(DeliveryGuarantee.AT_LEAST_ONCE)
        .setRecordSerializer(
            KafkaRecordSerializationSchema.builder()
                .setTopic(topic)
                .setValueSerializationSchema(new SimpleStringSchema())
                .build())
        .build();
  }
}
