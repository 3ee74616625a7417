# NOT RUN: unlike the other configurations here, this one has never been tested with the real program.
#
# Envoy on port 8080 asks the sidecar about each request, and passes it on to a service on port 3000.
# ext_authz keeps the client's method and appends its path, both of which a check ignores.
static_resources:
  listeners:
    - address:
        socket_address: { address: 0.0.0.0, port_value: 8080 }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: service
                # Adds the client's address to X-Forwarded-For.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: service
                      domains: ["*"]
                      routes:
                        - match: { prefix: / }
                          route: { cluster: service }
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      status_on_error: { code: ServiceUnavailable }
                      allowed_headers:
                        patterns: [{ exact: x-api-key }, { exact: x-forwarded-for }]
                      http_service:
                        server_uri: { uri: "http://127.0.0.1:7422", cluster: switchgear, timeout: 1s }
                        path_prefix: /checks/public
                        authorization_request:
                          # Envoy sends the client's Host, which only a sidecar with a token accepts.
                          headers_to_add:
                            - { key: switchgear-token, value: REPLACE_WITH_THE_TOKEN }
                        authorization_response:
                          allowed_client_headers_on_success:
                            patterns: [{ prefix: x-ratelimit- }, { prefix: ratelimit }]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: switchgear
      load_assignment:
        cluster_name: switchgear
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 7422 } } }
    - name: service
      load_assignment:
        cluster_name: service
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 3000 } } }
