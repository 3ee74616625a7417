import { expect, test } from 'vitest';
import { bundleScript } from '../../scripts/lib/lua.js';
import { rawRedis } from '../support/gear.js';

const build = (files) => bundleScript('main', (name) => files[name]);
const run = (files) => rawRedis().eval(build(files), 0);

/** Modules that note in `log` when they run. */
const noting = (name, code = '') => `${code}\ntable.insert(require('log'), '${name}')\nreturn { name = '${name}' }`;
const modules = {
  log: 'return {}',
  shared: noting('shared'),
  a: noting('a', "local shared = require('shared')"),
  b: noting('b', "local shared = require('shared')"),
};
const ran = (code) => run({ ...modules, main: `${code}\nreturn require('log')` });

test('comments, blank lines and indentation are dropped', () => {
  const main = "-- Header\n\nif x then\r\n  -- See require('y')\n  y()\nend\nreturn 1\n";
  expect(build({ main })).toBe('if x then\ny()\nend\nreturn 1');
});

test('a module runs once, before the files that require it', async () => {
  expect(await ran("local a = require('a')\nlocal b = require('b')")).toEqual(['shared', 'a', 'b']);
});

test('an indented require runs its module only when it is reached, and only once', async () => {
  expect(await ran("if false then\n  require('a')\nend")).toEqual([]);
  expect(await ran("for _ = 1, 2 do\n  require('b')\n  require('a')\nend")).toEqual(['shared', 'b', 'a']);
});

test('an indented require finds a module that the script requires further down', async () => {
  const early = "local name\ndo\n  name = require('a').name\nend\nreturn { name }";
  const main = "local early = require('early')\nlocal a = require('a')\nreturn early";
  expect(await run({ ...modules, early, main })).toEqual(['a']);
});

test.each(['', '  '])("a module sees no other file's locals, with an indent of '%s'", async (indent) => {
  const main = `local type = 1\n${indent}local found = require('kind')\nreturn found`;
  expect(await run({ main, kind: "return { type('') }" })).toEqual(['string']);
});

test.each([
  [{ main: "return require('lib.gone')" }, 'There is no lua/lib/gone.lua: main -> lib.gone'],
  [{ main: 'return require "a"' }, `lua/main.lua has "return require "a"". Write require('folder.name')`],
  [{ main: "return require('a')", a: 'local a = {}' }, 'lua/a.lua must end with a return'],
  [{ main: "return require('a')", a: "return require('main')" }, 'in a circle: main -> a -> main'],
])('a mistake is named: %j', (files, message) => {
  expect(() => build(files)).toThrow(message);
});
