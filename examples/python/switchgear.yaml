limiters:
  api: { algorithm: token-bucket, limit: 100, windowMs: 1m }
upstreams:
  catalog: { url: "http://127.0.0.1:4000/v1", timeoutMs: 2s }
bulkheads:
  exports: { maxConcurrent: 1, maxWaitMs: 0, leaseMs: 10s }
