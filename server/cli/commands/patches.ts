// The commands that patch a policy's options, and follow the patch to each replica.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import type { PolicyInfo, ReplicaList } from '../../admin/schemas.js';
import { shortList } from '../../describe/format.js';
import { declaredShadow, patchStatus } from '../../describe/patches.js';
import { inEffectText } from '../../describe/replicas.js';
import { settingsText } from '../../describe/settings.js';
import type { Kind } from '../../describe/status.js';
import { call, Failure, pathOf } from '../api.js';
import {
  bodyOf,
  changing,
  type Edit,
  type Flags,
  forOption,
  kindArgument,
  optionsOf,
  parseEdit,
  rulePath,
} from '../input.js';
import { print, say, show } from '../output.js';
import { patchTable, warnOfVanished } from '../policy.js';
import { facts } from '../terminal.js';

const ROLLOUT_MS = 5000;
const POLL_MS = 100;

/** The labels of the policy's replicas that still run an older revision when the wait ends. */
async function stragglers({ declarations }: PolicyInfo): Promise<string[]> {
  const labels = new Set(declarations.flatMap(({ replicas }) => replicas));
  const deadline = performance.now() + ROLLOUT_MS;
  let wanted: number | undefined;
  for (;;) {
    const fleet = await call<ReplicaList>('GET', '/v1/replicas');
    wanted ??= fleet.revision;
    const behind = fleet.items.filter(({ label, revision }) => labels.has(label) && revision < Number(wanted));
    if (behind.length === 0 || performance.now() > deadline) return behind.map(({ label }) => label);
    await sleep(POLL_MS);
  }
}

/** The change is stored whatever this finds, so a slow replica is a warning and never a failure. */
async function confirm(kind: Kind, policy: PolicyInfo, flags: Flags): Promise<void> {
  show(flags, policy, () => [
    policy.patch ? `${policy.name} is patched.` : `${policy.name} has no patch: it runs as declared.`,
    ...patchTable(policy),
    // One option can move another, as `limit` moves a `burst` that is not set.
    ...facts({ Options: settingsText(policy.options) }),
  ]);
  const behind = await stragglers(policy).catch((error: Error) =>
    say(`warning: stored, but not confirmed: ${error.message}`),
  );
  if (!behind) return;
  const ignoring = policy.declarations.flatMap(({ replicas, patchIgnored }) => (patchIgnored ? replicas : []));
  if (behind.length > 0) say(`warning: not yet on ${shortList(behind)}. Follow it with \`switchgear replicas\`.`);
  if (ignoring.length > 0) say(`warning: ignored by ${shortList(ignoring)}. ${patchStatus(policy).why}.`);
  // Several replicas may share a label.
  const running = policy.declarations
    .flatMap(({ replicas, patchIgnored }) => (patchIgnored ? [] : replicas))
    .filter((label) => !behind.includes(label));
  if (!flags.json) print([inEffectText(running.length, policy.replicas)]);
  await warnOfVanished(kind, policy.name);
}

/** Only the named options are sent, and the server merges them, so a colleague's changes stay. */
async function merge(kind: Kind, name: string, settings: Edit[], flags: Flags): Promise<void> {
  const policy = await call<PolicyInfo>('GET', pathOf(kind, name));
  // `plans.limit` is of a rule that happens to be named `plans`.
  const isOfPlan = (path: string): boolean => /^plans\.(?!(limit|windowMs|burst|anchorDay)$)/.test(path);
  const inFull = settings.map(([path, value]): Edit => {
    if (path === 'shadow' && value === declaredShadow(policy)) return [path, null];
    return [kind === 'limiter' && !isOfPlan(path) ? rulePath(path) : path, value];
  });
  const options = optionsOf(inFull, Object.keys(policy.options?.plans ?? {}));
  await confirm(
    kind,
    await call('PATCH', pathOf(kind, name, 'config'), { body: { ...bodyOf(flags), options } }),
    flags,
  );
}

export function addPatches(program: Command): void {
  changing(program, 'patch', 'change options on every replica, and keep the rest of the patch')
    .addArgument(kindArgument('<kind>'))
    .argument('<name>')
    .argument(
      '<settings...>',
      'such as openMs=1m trip.consecutiveFailures=10 day.limit=500 plans.pro.day.limit=900 shadow=true',
    )
    .addOption(forOption())
    .action((kind: Kind, name: string, typed: string[], flags: Flags) =>
      merge(kind, name, typed.map(parseEdit), flags),
    );

  changing(program, 'clear-patch', 'return options to what the code declares')
    .addArgument(kindArgument('<kind>'))
    .argument('<name>')
    .argument('[fields...]', 'such as openMs')
    .option('--all', "remove the whole patch, colleagues' changes included")
    .action(async (kind: Kind, name: string, paths: string[], flags: Flags & { all?: boolean }) => {
      const namesOptions = paths.length > 0;
      if (namesOptions === Boolean(flags.all)) {
        throw new Failure('USAGE', 'Name the options to clear, or give --all alone');
      }
      const removals = paths.map((path): Edit => [path, null]);
      if (namesOptions) return merge(kind, name, removals, flags);
      await confirm(kind, await call('DELETE', pathOf(kind, name, 'config'), { body: bodyOf(flags) }), flags);
    });
}
