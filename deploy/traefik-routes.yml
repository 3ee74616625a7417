# Traefik asks the sidecar about each request, and passes it on to a service on port 3000. Run it with:
#
#   traefik --entryPoints.web.address=:8080 --providers.file.filename=traefik-routes.yml
#
# forwardAuth passes a refusal on whole. It cannot add the rate-limit headers to an allowed response.
# If the sidecar has a token, set Switchgear-Token in a `headers` middleware before this one, and remove it in one after.
http:
  routers:
    service:
      rule: PathPrefix(`/`)
      middlewares: [switchgear]
      service: service
  middlewares:
    switchgear:
      forwardAuth:
        address: http://127.0.0.1:7422/checks/public
  services:
    service:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
