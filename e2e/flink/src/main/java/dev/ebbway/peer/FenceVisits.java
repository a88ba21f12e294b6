package dev.ebbway.peer;

import java.io.File;
import java.io.IOException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.util.Collector;
import org.locationtech.jts.algorithm.locate.IndexedPointInAreaLocator;
import org.locationtech.jts.geom.Coordinate;
import org.locationtech.jts.geom.Envelope;
import org.locationtech.jts.geom.GeometryFactory;
import org.locationtech.jts.geom.Location;
import org.locationtech.jts.geom.Polygon;
import org.locationtech.jts.index.hprtree.HPRtree;

/** Emits entries and exits as JSON. It drops duplicate and late fixes, and does no cleaning. */
final class FenceVisits extends RichFlatMapFunction<Fix, String> {
  private static final long serialVersionUID = 1;

  /** The state of one vehicle, changed in place on the heap. */
  public static final class Vehicle {
    public long latest = Long.MIN_VALUE;
    public long[] inside = {};
  }

  private record Fence(int number, String name, IndexedPointInAreaLocator locator) {}

  private final String path;
  private transient List<Fence> fences;
  private transient HPRtree index;
  private transient ValueState<Vehicle> state;
  private transient Coordinate point;
  private transient Envelope envelope;
  private transient long[] inside;

  FenceVisits(String path) {
    this.path = path;
  }

  @Override
  public void open(OpenContext context) throws IOException {
    fences = new ArrayList<>();
    index = new HPRtree();
    for (JsonNode feature : new ObjectMapper().readTree(new File(path)).get("features")) {
      List<Coordinate> ring = new ArrayList<>();
      for (JsonNode corner : feature.at("/geometry/coordinates/0")) {
        ring.add(new Coordinate(corner.get(0).asDouble(), corner.get(1).asDouble()));
      }
      Polygon polygon = new GeometryFactory().createPolygon(ring.toArray(Coordinate[]::new));
      String name = feature.at("/properties/name").asText();
      Fence fence = new Fence(fences.size(), name, new IndexedPointInAreaLocator(polygon));
      fences.add(fence);
      index.insert(polygon.getEnvelopeInternal(), fence);
    }
    index.build();
    state = getRuntimeContext().getState(new ValueStateDescriptor<>("vehicle", Vehicle.class));
    point = new Coordinate();
    envelope = new Envelope();
    inside = new long[(fences.size() + 63) / 64];
  }

  @Override
  public void flatMap(Fix fix, Collector<String> out) throws IOException {
    Vehicle vehicle = state.value();
    if (vehicle == null) {
      vehicle = new Vehicle();
      vehicle.inside = new long[inside.length];
      state.update(vehicle);
    }
    if (fix.epochSecond <= vehicle.latest) {
      return;
    }
    vehicle.latest = fix.epochSecond;
    point.x = fix.lon;
    point.y = fix.lat;
    envelope.init(point);
    Arrays.fill(inside, 0);
    index.query(envelope, this::locate);
    if (!Arrays.equals(inside, vehicle.inside)) {
      emit("fence.exit", vehicle.inside, inside, fix, out);
      emit("fence.enter", inside, vehicle.inside, fix, out);
      vehicle.inside = inside.clone();
    }
  }

  private void locate(Object candidate) {
    Fence fence = (Fence) candidate;
    if (fence.locator.locate(point) != Location.EXTERIOR) {
      inside[fence.number / 64] |= 1L << fence.number;
    }
  }

  private void emit(String type, long[] these, long[] without, Fix fix, Collector<String> out) {
    BitSet changed = BitSet.valueOf(these);
    changed.andNot(BitSet.valueOf(without));
    for (int number : changed.stream().toArray()) {
      out.collect(
          "{\"type\":\"" + type + "\",\"time\":\"" + Instant.ofEpochSecond(fix.epochSecond)
              + "\",\"key\":\"" + fix.vehicle + "\",\"lat\":" + fix.lat + ",\"lon\":" + fix.lon
              + ",\"fence\":\"" + fences.get(number).name + "\"}");
    }
  }
}
