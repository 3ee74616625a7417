import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { ExportDocument } from '../../../admin/schemas.js';
import { BULK_TIMEOUT_MS } from '../data/api.js';
import { saveJson } from '../data/files.js';
import { useFleet } from '../data/hooks.js';
import { count } from '../model/format.js';
import { Heading, Panel } from '../parts/basics.js';
import { ImportPanel } from './import.js';

function ExportPanel(): JSX.Element {
  const { api, identity } = useFleet();
  const [outcome, setOutcome] = useState('');
  async function save(): Promise<void> {
    setOutcome('Reading…');
    try {
      const document = await api.send<ExportDocument>('GET', 'export', undefined, BULK_TIMEOUT_MS);
      saveJson(`switchgear-${identity.namespace}-${new Date().toISOString().slice(0, 10)}.json`, document);
      setOutcome(`Exported ${count(document.entries.length, 'entry', 'entries')}.`);
    } catch (error) {
      setOutcome(`Nothing was exported. ${(error as Error).message}`);
    }
  }
  return (
    <Panel title="Export">
      <div class="spread control">
        <p>
          Save every hold, patch, override and ban as a JSON file. <strong aria-live="polite">{outcome}</strong>
        </p>
        <button type="button" onClick={save}>
          Export
        </button>
      </div>
    </Panel>
  );
}

export function BackupPage(): JSX.Element {
  return (
    <>
      <Heading title="Backup">
        <p class="muted">What operators have set is kept only in Redis. A file brings it back after a loss.</p>
      </Heading>
      <ExportPanel />
      <ImportPanel />
    </>
  );
}
