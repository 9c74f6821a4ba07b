"""Phone symbols: IPA, ARPAbet, lexicons and maps between phone sets."""
