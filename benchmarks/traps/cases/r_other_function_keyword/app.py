import player

if __name__ == "__main__":
    again = True
    print(player.play("hold.wav", loop=again))
