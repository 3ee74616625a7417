// Where the page starts: it signs the operator in, and then shows views/shell.tsx.
import { type JSX, render } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Identity } from '../../admin/schemas.js';
import { Api, type ApiError, promptly } from './data/api.js';
import { Fleet } from './data/fleet.js';
import { POLL_INTERVAL_MS } from './data/poller.js';
import { Shell } from './views/shell.js';
import { SignIn } from './views/sign-in.js';

/** By path, since one origin may serve several admin servers under different prefixes. */
const TOKEN_KEY = `switchgear:${location.pathname}`;
const REFUSED = 'The server does not accept that token.';
const SILENT = 'The admin server is not answering. Trying again.';

function App(): JSX.Element | null {
  const [token, setToken] = useState(() => sessionStorage.getItem(TOKEN_KEY));
  const [fleet, setFleet] = useState<Fleet>();
  const [problem, setProblem] = useState<string>();

  function signOut(why?: string): void {
    sessionStorage.removeItem(TOKEN_KEY);
    setToken(null);
    setFleet(undefined);
    setProblem(why);
  }

  function signIn(typed: string): void {
    if (typed !== token) setProblem(undefined);
    setToken(typed);
  }

  useEffect(() => {
    if (token === null) return;
    // A header cannot carry anything else, and fetch would fail as though the server were down.
    if (!/^[!-~]+$/.test(token)) return signOut(REFUSED);
    let current = true;
    const api = new Api(token, () => current && signOut('The server no longer accepts your token. Sign in again.'));
    async function identify(): Promise<void> {
      try {
        const identity = await promptly(api.get<Identity>('whoami'), () => current && setProblem(SILENT));
        if (!current) return;
        sessionStorage.setItem(TOKEN_KEY, token as string);
        setFleet(new Fleet(api, identity));
      } catch (error) {
        if (!current) return;
        if ((error as ApiError).code === 'UNAUTHORIZED') return signOut(REFUSED);
        setProblem(SILENT);
        setTimeout(() => current && void identify(), POLL_INTERVAL_MS);
      }
    }
    void identify();
    return () => {
      current = false;
    };
  }, [token]);

  if (fleet) return <Shell fleet={fleet} onSignOut={() => signOut()} />;
  // A reload shows nothing until the kept token is answered, so that the form does not flash by.
  if (sessionStorage.getItem(TOKEN_KEY) !== null && !problem) return null;
  return <SignIn problem={problem} waiting={token !== null} onToken={signIn} />;
}

render(<App />, document.body.appendChild(document.createElement('div')));
