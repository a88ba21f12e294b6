package dev.ebbway.peer;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Instant;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Fences, simple trips and a tumbling window, in one function with one state to write. */
final class FleetRules extends KeyedProcessFunction<String, Fix, String> {
  private static final long serialVersionUID = 1;
  private static final long WINDOW_S = 300;
  private static final long STAY_S = 180;
  private static final long SILENCE_S = 600;
  private static final double AWAY_M = 200;

  private final String sharedPath;
  private transient Fences shared;
  private transient ValueState<Driving> state;
  private transient ValueState<byte[]> home;

  FleetRules(String sharedPath) {
    this.sharedPath = sharedPath;
  }

  @Override
  public void open(OpenContext context) throws IOException {
    shared = sharedPath == null ? null : new Fences(sharedPath);
    state = getRuntimeContext().getState(new ValueStateDescriptor<>("vehicle", Driving.class));
    home = getRuntimeContext().getState(new ValueStateDescriptor<>("home", byte[].class));
  }

  @Override
  public void processElement(Fix fix, Context context, Collector<String> out) throws IOException {
    if (fix.fence != null) {
      home.update(fix.fence);
      return;
    }
    Driving vehicle = state.value();
    if (vehicle == null) {
      vehicle = new Driving();
      vehicle.inside = shared == null ? null : shared.newVehicle().inside;
      anchor(vehicle, fix);
    }
    if (fix.epochSecond <= vehicle.latest) {
      return;
    }
    if (shared != null) {
      shared.step(vehicle, fix, out::collect);
    } else if (encloses(home.value(), fix) != vehicle.isHome) {
      vehicle.isHome = !vehicle.isHome;
      String more = ",\"lat\":" + fix.lat + ",\"lon\":" + fix.lon
          + ",\"fence\":\"home-" + fix.vehicle.substring("car-".length()) + "\"";
      String type = vehicle.isHome ? "fence.enter" : "fence.exit";
      out.collect(event(type, fix.epochSecond, fix.vehicle, more));
    }
    vehicle.latest = fix.epochSecond;
    travel(vehicle, fix, out);
    if (fix.epochSecond >= vehicle.windowEnd) {
      closeWindow(vehicle, fix.vehicle, out);
      vehicle.windowEnd = (fix.epochSecond / WINDOW_S + 1) * WINDOW_S;
      context.timerService().registerEventTimeTimer(vehicle.windowEnd * 1000);
    }
    vehicle.fixes++;
    vehicle.speeds += fix.speed;
    state.update(vehicle);
  }

  @Override
  public void onTimer(long millis, OnTimerContext context, Collector<String> out)
      throws IOException {
    Driving vehicle = state.value();
    if (millis / 1000 < vehicle.windowEnd) {
      return;
    }
    closeWindow(vehicle, context.getCurrentKey(), out);
    if (vehicle.isMoving && millis / 1000 < vehicle.latest + SILENCE_S) {
      context.timerService().registerEventTimeTimer((vehicle.latest + SILENCE_S) * 1000);
    } else {
      endTrip(vehicle, vehicle.latest, context.getCurrentKey(), out);
    }
    state.update(vehicle);
  }

  private static void travel(Driving vehicle, Fix fix, Collector<String> out) {
    vehicle.distance += vehicle.isMoving ? metres(vehicle.lon, vehicle.lat, fix) : 0;
    vehicle.lon = fix.lon;
    vehicle.lat = fix.lat;
    if (metres(vehicle.anchorLon, vehicle.anchorLat, fix) > AWAY_M) {
      if (!vehicle.isMoving) {
        out.collect(event("trip.start", fix.epochSecond, fix.vehicle, ""));
      }
      vehicle.isMoving = true;
      anchor(vehicle, fix);
    } else if (fix.epochSecond >= vehicle.anchoredAt + STAY_S) {
      endTrip(vehicle, vehicle.anchoredAt, fix.vehicle, out);
    }
  }

  private static void anchor(Driving vehicle, Fix fix) {
    vehicle.anchorLon = fix.lon;
    vehicle.anchorLat = fix.lat;
    vehicle.anchoredAt = fix.epochSecond;
  }

  private static void endTrip(Driving vehicle, long second, String key, Collector<String> out) {
    if (vehicle.isMoving) {
      out.collect(event("trip.end", second, key, ",\"distance\":" + Math.round(vehicle.distance)));
    }
    vehicle.isMoving = false;
    vehicle.distance = 0;
  }

  private static void closeWindow(Driving vehicle, String key, Collector<String> out) {
    if (vehicle.fixes > 0) {
      String row = ",\"row\":{\"fixes\":" + vehicle.fixes
          + ",\"mean\":" + vehicle.speeds / vehicle.fixes + "}";
      out.collect(event("row", vehicle.windowEnd, key, row));
    }
    vehicle.fixes = 0;
    vehicle.speeds = 0;
  }

  private static double metres(double lon, double lat, Fix fix) {
    double east = (fix.lon - lon) * Math.cos(Math.toRadians(lat));
    double north = fix.lat - lat;
    return Math.sqrt(east * east + north * north) * 111_195;
  }

  /** It reads the corners where they lie. An index would take several times their memory. */
  private static boolean encloses(byte[] ring, Fix fix) {
    ByteBuffer corners = ByteBuffer.wrap(ring).order(ByteOrder.nativeOrder());
    boolean inside = false;
    double fromLat = corners.getDouble(8);
    for (int at = 16; at < ring.length; at += 16) {
      double toLat = corners.getDouble(at + 8);
      if (fromLat > fix.lat != toLat > fix.lat) {
        double fromLon = corners.getDouble(at - 16);
        double share = (fix.lat - fromLat) / (toLat - fromLat);
        double lon = fromLon + share * (corners.getDouble(at) - fromLon);
        if (lon == fix.lon) {
          return true;
        }
        inside ^= fix.lon < lon;
      }
      fromLat = toLat;
    }
    return inside;
  }

  private static String event(String type, long second, String key, String more) {
    return "{\"type\":\"" + type + "\",\"time\":\"" + Instant.ofEpochSecond(second)
        + "\",\"key\":\"" + key + "\"" + more + "}";
  }
}
