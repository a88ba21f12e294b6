package dev.ebbway.peer;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.LocalDate;
import java.util.Arrays;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.util.Collector;

/** Parses the simulator's rows by hand, into one reused object. */
final class FixParser implements FlatMapFunction<String, Fix> {
  private static final long serialVersionUID = 1;
  private static final int TIME_LENGTH = "2025-01-06T06:00:00Z".length();

  private transient Fix fix;
  private int at;

  @Override
  public void flatMap(String line, Collector<Fix> out) {
    if (!line.startsWith("id,")) {
      out.collect(parse(line));
    }
  }

  /** Takes a feature as the simulator writes it. */
  Fix parseFence(String line) {
    Fix own = new Fix();
    int key = line.indexOf("car-");
    own.vehicle = line.substring(key, line.indexOf('"', key));
    String numbers = line.substring(line.indexOf("[[["), line.indexOf("]]]"))
        .replace("[", "").replace("]", "");
    ByteBuffer corners = ByteBuffer.allocate(4 * numbers.length()).order(ByteOrder.nativeOrder());
    for (at = 0; at < numbers.length(); ) {
      corners.putDouble(nextNumber(numbers));
    }
    own.fence = Arrays.copyOf(corners.array(), corners.position());
    return own;
  }

  Fix parse(String line) {
    if (fix == null) {
      fix = new Fix();
    }
    int time = line.indexOf(',') + 1;
    fix.vehicle = line.substring(0, time - 1);
    fix.epochSecond = epochSecond(line, time);
    at = time + TIME_LENGTH + 1;
    fix.lon = nextNumber(line);
    fix.lat = nextNumber(line);
    fix.speed = nextNumber(line);
    return fix;
  }

  static long epochSecond(String text, int start) {
    int year = twoDigits(text, start) * 100 + twoDigits(text, start + 2);
    LocalDate date = LocalDate.of(year, twoDigits(text, start + 5), twoDigits(text, start + 8));
    return date.toEpochDay() * 86_400
        + twoDigits(text, start + 11) * 3600
        + twoDigits(text, start + 14) * 60
        + twoDigits(text, start + 17);
  }

  private static int twoDigits(String line, int start) {
    return (line.charAt(start) - '0') * 10 + line.charAt(start + 1) - '0';
  }

  /** Exact for up to 15 digits, and several times faster than Double.parseDouble. */
  private double nextNumber(String line) {
    long digits = 0;
    long scale = 0;
    int sign = 1;
    int index = at;
    for (char c; index < line.length() && (c = line.charAt(index)) != ','; index++) {
      if (c >= '0') {
        digits = digits * 10 + c - '0';
        scale *= 10;
      } else if (c == '.') {
        scale = 1;
      } else {
        sign = -1;
      }
    }
    at = index + 1;
    return (double) (sign * digits) / Math.max(scale, 1);
  }
}
