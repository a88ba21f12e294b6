package dev.ebbway.peer;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.source.legacy.SourceFunction;
import org.apache.flink.streaming.api.watermark.Watermark;

/** The large fleet. Standard input has the vehicles' own fences, one a line, and then the fixes. */
@SuppressWarnings("deprecation")
public final class FleetJob {
  private FleetJob() {}

  /** Takes the state backend, and perhaps a GeoJSON file of shared fences. It prints the events. */
  public static void main(String[] arguments) throws Exception {
    Configuration settings = new Configuration();
    settings.setString("state.backend.type", arguments[0]);
    settings.setString("state.backend.rocksdb.timer-service.factory", "HEAP");
    settings.setString("state.backend.rocksdb.use-bloom-filter", "true");
    settings.setString(
        "taskmanager.memory.managed.size", arguments[0].equals("rocksdb") ? "1gb" : "1mb");
    StreamExecutionEnvironment flink = FenceJob.environment(settings);
    DataStream<Fix> fixes = flink.addSource(new StandardInput());
    DataStreamUtils.reinterpretAsKeyedStream(fixes, fix -> fix.vehicle, Types.STRING)
        .process(new FleetRules(arguments.length > 1 ? arguments[1] : null))
        .print();
    flink.execute("fleet");
  }

  private static final class StandardInput implements SourceFunction<Fix> {
    private static final long serialVersionUID = 1;

    @Override
    public void run(SourceContext<Fix> out) throws IOException {
      BufferedReader lines =
          new BufferedReader(
              new InputStreamReader(System.in, StandardCharsets.ISO_8859_1), 1 << 16);
      FixParser parser = new FixParser();
      long second = Long.MIN_VALUE;
      for (String line = lines.readLine(); line != null; line = lines.readLine()) {
        if (line.startsWith("car-")) {
          Fix fix = parser.parse(line);
          if (fix.epochSecond > second) {
            second = fix.epochSecond;
            out.emitWatermark(new Watermark(second * 1000));
          }
          out.collect(fix);
        } else if (line.contains("Polygon")) {
          out.collect(parser.parseFence(line));
        }
      }
    }

    @Override
    public void cancel() {}
  }
}
