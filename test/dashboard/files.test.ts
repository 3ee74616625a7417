import { expect, test } from 'vitest';
import { startAdmin } from '../support/admin.js';
import { uniqueNamespace } from '../support/gear.js';

test('the page and its files need no token, and allow nothing inline or from elsewhere', async () => {
  const { url, request } = await startAdmin({ namespace: uniqueNamespace() });
  const { body: html, headers } = await request('GET', '/', { token: null });
  expect(headers.get('content-type')).toBe('text/html; charset=utf-8');
  expect(headers.get('content-security-policy')).toMatch(/^default-src 'none';.*frame-ancestors 'none'/);
  expect(headers.get('content-security-policy')).not.toMatch(/unsafe|\*|https?:|data:/);

  const files = [...html.matchAll(/(?:src|href)="(.*?)"/g)].map(([, file]) => file);
  expect(files).toEqual(['assets/icon.svg', 'assets/dashboard.css', 'assets/dashboard.js']);
  for (const file of files) {
    const { status, headers } = await request('GET', `/${file}`, { token: null });
    const again = await fetch(`${url}/${file}`, { headers: { 'if-none-match': `W/${headers.get('etag')}` } });
    expect([status, again.status]).toEqual([200, 304]);
  }
  expect((await request('GET', '/assets/index.ts', { token: null })).status).toBe(404);
});

test('the bundle carries the licence of each library in it', async () => {
  const { request } = await startAdmin({ namespace: uniqueNamespace() });
  const { body } = await request('GET', '/assets/dashboard.js');
  const licensed = [...body.matchAll(/\/\*! (\S+)\n[^*]*Copyright[^*]*\*\//g)].map(([, name]) => name);
  expect(licensed.sort()).toEqual(['eventsource-parser', 'parse-ms', 'preact', 'pretty-ms', 'uplot']);
});
