package dev.ebbway.peer;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The fence workload as one chain of operators: nothing is shuffled, serialised or copied. */
public final class FenceJob {
  private FenceJob() {}

  /** Takes the CSV file and the GeoJSON file, and prints the events. */
  public static void main(String[] arguments) throws Exception {
    StreamExecutionEnvironment flink = environment(new Configuration());
    FileSource<String> file =
        FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(arguments[0])).build();
    DataStream<Fix> fixes =
        flink.fromSource(file, WatermarkStrategy.noWatermarks(), "rows").flatMap(new FixParser());
    visits(fixes, arguments[1]).print();
    flink.execute("fences");
  }

  static StreamExecutionEnvironment environment(Configuration settings) {
    settings.setString("pipeline.object-reuse", "true");
    settings.setString("pipeline.generic-types", "false");
    settings.setString("source.file.stream.io-fetch-size", "256kb");
    settings.setString("taskmanager.memory.network.min", "4mb");
    settings.setString("taskmanager.memory.network.max", "4mb");
    return StreamExecutionEnvironment.createLocalEnvironment(1, settings);
  }

  static DataStream<String> visits(DataStream<Fix> fixes, String fences) {
    return DataStreamUtils.reinterpretAsKeyedStream(fixes, fix -> fix.vehicle, Types.STRING)
        .flatMap(new FenceVisits(fences));
  }
}
