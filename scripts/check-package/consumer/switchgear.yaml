limiters:
  gateway: { algorithm: sliding-log, limit: 1, windowMs: 1h }
checks:
  gateway: { limiter: gateway, subject: { header: X-Api-Key } }
