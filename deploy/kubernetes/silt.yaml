warehouse: s3://example-bucket/lake
kafka:
  brokers: ["kafka:9092"]
# The probes run inside the pod, so loopback serves them. For Prometheus to scrape
# the pod, listen on ":9464" and limit who may connect with a NetworkPolicy.
http: {listen: "127.0.0.1:9464"}
log: {format: json}
tables:
  - topic_pattern: 'shop\.public\.(.+)'
    name: "{1}"
