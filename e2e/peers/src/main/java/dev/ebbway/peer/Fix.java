package dev.ebbway.peer;

/** One position. A plain object with public fields, so that Flink never falls back to Kryo. */
public final class Fix {
  public String vehicle;
  public long epochSecond;
  public double lon;
  public double lat;
  public double speed;

  /** In place of a position: the corners of the vehicle's own fence, as doubles. */
  public byte[] fence;
}
