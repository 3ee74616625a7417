import { serve as serveAdmin } from '../../server/serve.js';
import { serve } from '../support/worker.js';

const methods = serve({
  start: serveAdmin,
  chdir: (dir: string) => process.chdir(dir),
});

export type Server = typeof methods;
