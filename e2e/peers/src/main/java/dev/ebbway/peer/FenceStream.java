package dev.ebbway.peer;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The fence workload on Kafka Streams: one thread, a store in memory, a commit each second. */
public final class FenceStream extends ContextualProcessor<byte[], byte[], byte[], String> {
  private static final String STORE = "vehicles";

  private final Fences fences;
  private KeyValueStore<byte[], byte[]> vehicles;

  private FenceStream(Fences fences) {
    this.fences = fences;
  }

  @Override
  public void init(ProcessorContext<byte[], String> context) {
    super.init(context);
    vehicles = context.getStateStore(STORE);
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    Vehicle vehicle = fences.newVehicle();
    byte[] stored = vehicles.get(record.key());
    if (stored != null) {
      ByteBuffer fields = ByteBuffer.wrap(stored);
      vehicle.latest = fields.getLong();
      fields.asLongBuffer().get(vehicle.inside);
    }
    Fix fix = JsonFixes.parse(record.value());
    fences.step(vehicle, fix, event -> context().forward(record.withValue(event)));
    ByteBuffer fields = ByteBuffer.allocate(Long.BYTES * (1 + vehicle.inside.length));
    fields.putLong(vehicle.latest).asLongBuffer().put(vehicle.inside);
    vehicles.put(record.key(), fields.array());
  }

  /** Takes the broker, the group, the topics of fixes and of events, and the GeoJSON file. */
  public static void main(String[] arguments) throws IOException {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", arguments[0]);
    settings.put("application.id", arguments[1]);
    settings.put("state.dir", "streams");
    settings.put("commit.interval.ms", "1000");
    settings.put("max.poll.records", "4096");
    settings.put("buffered.records.per.partition", "8192");
    settings.put("check.crcs", "false");

    var bytes = Serdes.ByteArray();
    Fences fences = new Fences(arguments[4]);
    // The cache keeps all but each second's last change of a vehicle out of the changelog.
    var store = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore(STORE), bytes, bytes);
    var text = Serdes.String().serializer();
    Topology topology =
        new Topology()
            .addSource("fixes", bytes.deserializer(), bytes.deserializer(), arguments[2])
            .addProcessor("visits", () -> new FenceStream(fences), "fixes")
            .addStateStore(store.withCachingEnabled(), "visits")
            .addSink("events", arguments[3], bytes.serializer(), text, "visits");
    new KafkaStreams(topology, settings).start();
  }
}
