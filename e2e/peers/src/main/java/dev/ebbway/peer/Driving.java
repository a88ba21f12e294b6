package dev.ebbway.peer;

/** A vehicle with its trip and its window. */
public final class Driving extends Vehicle {
  public boolean isHome;
  public boolean isMoving;
  public double lon;
  public double lat;
  public double anchorLon;
  public double anchorLat;
  public long anchoredAt;
  public double distance;
  public long windowEnd;
  public int fixes;
  public double speeds;
}
