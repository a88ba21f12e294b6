SECTIONS {
  /* Linux maps code 64 KiB at a time, so what a running agent does not need is kept apart from what it does. */
  .text.seldom : {
    *(
      .text.*addr2line* .text.*annotate_snippets* .text.*clap* .text.*crossbeam* .text.*ebbway_crds* .text.*ebbway_files*
      .text.*ebbway_jt808* .text.*ebbway_local* .text.*encoding_rs* .text.*flate2* .text.*gimli*
      .text.*indicatif* .text.*rustc_demangle* .text.*saphyr* .text.*serde_path_to_error*
      .text.*sqlparser* .text.*yaml* .text.*zlib_rs*
      .text.rd_kafka_cgrp* .text.rd_kafka_share* .text.rd_kafka_txn*
    )
  }
  /* A panic aborts, so nothing unwinds. */
  /DISCARD/ : { *(.eh_frame .gcc_except_table*) }
} INSERT AFTER .text;

/* With no tables it would abort, as soon as RUST_BACKTRACE is set. This gives no frames. */
_Unwind_Backtrace = getpid;

/* The Kafka client has a consumer and a whole mock broker, which a producer never starts. */
rd_kafka_broker_fetch_toppars = abort;
rd_kafka_cgrp_metadata_update_check = abort;
rd_kafka_cgrp_new = abort;
rd_kafka_cgrp_serve = abort;
rd_kafka_mock_cluster_new = abort;
rd_kafka_mock_cluster_destroy = abort;
