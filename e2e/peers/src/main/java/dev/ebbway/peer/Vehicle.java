package dev.ebbway.peer;

/** The state of one vehicle: the time of its latest fix, and a bit for each fence that it is in. */
public class Vehicle {
  public long latest = Long.MIN_VALUE;
  public long[] inside;
}
