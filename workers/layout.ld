/* Linux maps code 64 KiB at a time, so code that is used together is kept together, by the names of its crates and modules.
   A function goes where it first matches. */
SECTIONS {
  .text.history : { *(.text.*parquet* .text.*object_store* .text.*postgres* .text.*sqlite* .text.*ebbway_archive* .text.*ebbway_history*) }
  .text.tools : { *(.text.*6ebbway4demo* .text.*6ebbway4tune* .text.*simulat* .text.*miette* .text.*gimli* .text.*addr2line*) }
  .text.service : {
    *(
      .text.*6ebbway3api* .text.*6ebbway6worker* .text.*6ebbway7gateway* .text.*6ebbway7service* .text.*axum* .text.*ebbway_kafka*
      .text.*ebbway_redis* .text.*fred* .text.*2h2* .text.*hyper* .text.*opentelemetry* .text.*prometheus* .text.*rdkafka*
      .text.*reqwest* .text.*tokio* .text.*utoipa*
    )
  }
  .text.queries : { *(.text.*sqlparser* .text.*ebbway_sql* .text.*ebbway_tables5query*) }
  .text.run : { *(.text.*clap* .text.*ebbway* .text.*redb* .text.*yaml*) }
} INSERT AFTER .text;
