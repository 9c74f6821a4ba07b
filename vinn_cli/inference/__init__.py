"""From audio to phones: voice activity detection, long recordings and posterior draws."""
