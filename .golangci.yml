version: "2"

run:
  build-tags: [e2e, chaos, spark]

linters:
  default: standard
  enable: [depguard]
  settings:
    depguard:
      # Imports run one way: sql, merge, txn, index, store, bucket. Tests may look upwards.
      rules:
        bucket:
          files: ["**/internal/bucket/**", "!$test"]
          deny:
            - &store {pkg: github.com/silt/silt/internal/store, desc: it lies above this package}
            - &index {pkg: github.com/silt/silt/internal/index, desc: it lies above this package}
            - &txn {pkg: github.com/silt/silt/internal/txn, desc: it lies above this package}
            - &merge {pkg: github.com/silt/silt/internal/merge, desc: it lies above this package}
            - &sql {pkg: github.com/silt/silt/internal/sql, desc: it lies above this package}
        store:
          files: ["${config-path}/internal/store/**", "!$test"]
          deny: [*index, *txn, *merge, *sql]
        index:
          files: ["${config-path}/internal/index/**", "!$test"]
          deny: [*txn, *merge, *sql]
        txn:
          files: ["**/internal/txn/**", "!$test"]
          deny: [*merge, *sql]
        merge:
          files: ["${config-path}/internal/merge/**", "!$test"]
          deny: [*sql]
        consumer:
          files: ["${config-path}/internal/consumer/**", "!$test"]
          deny:
            - &decode {pkg: github.com/silt/silt/internal/decode, desc: only the pipeline joins the stages}
            - &batcher {pkg: github.com/silt/silt/internal/batcher, desc: only the pipeline joins the stages}
        decode:
          files: ["**/internal/decode/**", "!$test"]
          deny:
            - &consumer {pkg: github.com/silt/silt/internal/consumer, desc: only the pipeline joins the stages}
            - *batcher
        batcher:
          files: ["${config-path}/internal/batcher/**", "!$test"]
          deny: [*consumer, *decode]
        cloud-libraries:
          files: ["!**/internal/bucket/cloud/**", "!$test"]
          deny:
            - {pkg: github.com/aws, desc: use internal/warehouse}
            - {pkg: github.com/Azure, desc: use internal/warehouse}
            - {pkg: google.golang.org/api, desc: use internal/warehouse}
        cloud:
          files: ["!**/internal/warehouse/**", "!$test"]
          deny:
            - {pkg: github.com/silt/silt/internal/bucket/cloud, desc: "use internal/warehouse, which probes the store"}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
