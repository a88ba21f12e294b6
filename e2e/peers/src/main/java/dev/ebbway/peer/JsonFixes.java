package dev.ebbway.peer;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.StreamReadFeature;
import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;

/** Reads a JSON fix with Jackson's streaming parser, which builds no tree. */
final class JsonFixes extends AbstractDeserializationSchema<Fix> {
  private static final long serialVersionUID = 1;
  private static final JsonFactory JSON =
      JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();

  @Override
  public Fix deserialize(byte[] message) {
    return parse(message);
  }

  static Fix parse(byte[] message) {
    Fix fix = new Fix();
    try (JsonParser parser = JSON.createParser(message)) {
      parser.nextToken();
      for (String field; (field = parser.nextFieldName()) != null; ) {
        parser.nextToken();
        switch (field) {
          case "id" -> fix.vehicle = parser.getText();
          case "time" -> fix.epochSecond = FixParser.epochSecond(parser.getText(), 0);
          case "lon" -> fix.lon = parser.getDoubleValue();
          case "lat" -> fix.lat = parser.getDoubleValue();
          case "speed" -> fix.speed = parser.getDoubleValue();
          default -> parser.skipChildren();
        }
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return fix;
  }
}
