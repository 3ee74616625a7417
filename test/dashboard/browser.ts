import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { type Browser, chromium, type Locator, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { POLL_INTERVAL_MS } from '../../server/dashboard/app/data/poller.js';
import { operatorToken } from '../support/admin.js';
import { nginx, startNginx } from '../support/nginx.js';

/** The first is preferred, since it opens a tab in a third of the time. */
const NAMES = ['chromium-headless-shell', 'chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];
const onPath = NAMES.flatMap((name) => (process.env.PATH ?? '').split(delimiter).map((dir) => join(dir, name)));

export const executablePath = process.env.SWITCHGEAR_TEST_BROWSER || onPath.find((path) => existsSync(path));

/** `nginx`, `sentinel` or `cluster`: runs the tests behind that proxy, or through a failover on that kind of Redis. */
export const deployment = process.env.SWITCHGEAR_TEST_DASHBOARD;

/** By an admin server's address: the failover that follows the first sign-in. */
export const failovers = new Map<string, () => Promise<void>>();

async function behindNginx(url: string) {
  if (!nginx) throw new Error('SWITCHGEAR_TEST_DASHBOARD is nginx, which is not installed');
  const { origin, pathname, hash } = new URL(url);
  return pathname === '/' ? `${await startNginx(origin)}/${hash}` : url;
}

/** Tests wait for the page's next poll again and again, so its rest between polls is cut. No other timer is touched. */
const QUICK_POLLS = `{
  const { setTimeout } = window;
  window.setTimeout = (run, ms, ...args) => setTimeout(run, ms === ${POLL_INTERVAL_MS} ? 500 : ms, ...args);
}`;

/** Starts one browser for the calling suite, and gives a function that opens a tab in a fresh profile. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    const args = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];
    browser = await chromium.launch({ executablePath, args });
  });
  afterAll(() => browser?.close());

  /** Signs in unless `token` is `null`. The test fails if the page throws or breaks its content security policy. */
  return async (url: string, token: string | null = operatorToken) => {
    const page = await browser.newPage();
    const faults: string[] = [];
    page.setDefaultTimeout(20_000);
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => {
      if (message.type() === 'error' && !message.text().startsWith('Failed to load')) faults.push(message.text());
    });
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.addInitScript(QUICK_POLLS);
    await page.goto(deployment === 'nginx' ? await behindNginx(url) : url);
    if (token !== null) await signIn(page, token);
    const { origin } = new URL(url);
    const failOver = failovers.get(origin);
    if (failovers.delete(origin)) {
      await shows(page.locator('.account'), /^Live/);
      await failOver();
      await shows(page.locator('.account'), /^Live/);
    }
    return page;
  };
}

export type Open = ReturnType<typeof useBrowser>;

export async function signIn(page: Page, token: string) {
  await page.getByLabel('Token').fill(token);
  await page.keyboard.press('Enter');
}

/** Waits until the locator's matches, taken together, hold the text. */
export const shows = (locator: Locator, text: string | RegExp) =>
  expect.poll(async () => (await locator.allTextContents()).join('\n'), { interval: 50 }).toMatch(text);

export const panel = (page: Page, name: string) => page.getByRole('region', { name, exact: true });

/** Presses a change's button, fills in its dialog, and sends it. */
export async function change(page: Page, button: string | RegExp, fields: Record<string, string> = {}) {
  await page.getByRole('button', { name: button }).first().click();
  await submit(page, { Reason: 'drill', ...fields });
}

export async function submit(page: Page, fields: Record<string, string>) {
  for (const [label, value] of Object.entries(fields)) await page.getByLabel(label, { exact: true }).fill(value);
  await page.keyboard.press('Enter');
}

/** Goes to another of the page's views, by way of any proxy that the page was opened through. */
export const visit = (page: Page, place: string) => page.goto(new URL(`#/${place}`, page.url()).href);
