/** The keys of one bulkhead or subject, in the order of lua/bulkhead/state.lua. `stem` comes from `Keys.of`. */
export function bulkheadKeys(stem: string): string[] {
  return [`${stem}:holders`, `${stem}:queue`, `${stem}:leases`, `${stem}:longest`, `${stem}:revoked`];
}
