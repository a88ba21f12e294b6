package dev.ebbway.peer;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.function.Consumer;
import org.locationtech.jts.algorithm.locate.IndexedPointInAreaLocator;
import org.locationtech.jts.geom.Coordinate;
import org.locationtech.jts.geom.Envelope;
import org.locationtech.jts.geom.GeometryFactory;
import org.locationtech.jts.geom.Location;
import org.locationtech.jts.geom.Polygon;
import org.locationtech.jts.index.hprtree.HPRtree;

/** Finds entries and exits. It drops duplicate and late fixes, and does no cleaning. */
final class Fences {
  private record Fence(int number, String name, IndexedPointInAreaLocator locator) {}

  private final List<Fence> fences = new ArrayList<>();
  private final HPRtree index = new HPRtree();
  private final Coordinate point = new Coordinate();
  private final Envelope envelope = new Envelope();
  private final long[] inside;

  Fences(String path) throws IOException {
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
    inside = new long[(fences.size() + 63) / 64];
  }

  Vehicle newVehicle() {
    Vehicle vehicle = new Vehicle();
    vehicle.inside = new long[inside.length];
    return vehicle;
  }

  /** Changes the vehicle in place, and emits its events as JSON. */
  void step(Vehicle vehicle, Fix fix, Consumer<String> out) {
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

  private void emit(String type, long[] these, long[] without, Fix fix, Consumer<String> out) {
    BitSet changed = BitSet.valueOf(these);
    changed.andNot(BitSet.valueOf(without));
    for (int number : changed.stream().toArray()) {
      out.accept(
          "{\"type\":\"" + type + "\",\"time\":\"" + Instant.ofEpochSecond(fix.epochSecond)
              + "\",\"key\":\"" + fix.vehicle + "\",\"lat\":" + fix.lat + ",\"lon\":" + fix.lon
              + ",\"fence\":\"" + fences.get(number).name + "\"}");
    }
  }
}
