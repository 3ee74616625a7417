# A policy file for the gateway configurations beside it, and for the sidecar in docker-compose.yml.
limiters:
  api: { algorithm: token-bucket, limit: 100, windowMs: 1m }
checks:
  # To count by address, write `subject: address, trustedProxies: [127.0.0.1]`.
  public: &public { limiter: api, subject: { header: X-Api-Key } }
  nginx: { <<: *public, refusalStatus: 403 }
