package dev.ebbway.peer;

import java.io.IOException;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.util.Collector;

/** Keeps each vehicle in Flink's heap state, where it can be changed in place. */
final class FenceVisits extends RichFlatMapFunction<Fix, String> {
  private static final long serialVersionUID = 1;

  private final String path;
  private transient Fences fences;
  private transient ValueState<Vehicle> state;

  FenceVisits(String path) {
    this.path = path;
  }

  @Override
  public void open(OpenContext context) throws IOException {
    fences = new Fences(path);
    state = getRuntimeContext().getState(new ValueStateDescriptor<>("vehicle", Vehicle.class));
  }

  @Override
  public void flatMap(Fix fix, Collector<String> out) throws IOException {
    Vehicle vehicle = state.value();
    if (vehicle == null) {
      vehicle = fences.newVehicle();
      state.update(vehicle);
    }
    fences.step(vehicle, fix, out::collect);
  }
}
